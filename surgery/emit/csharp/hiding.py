"""The types that a global class of the same name would hide from every script of a project.

These are the names that a model's file could plausibly have, and not all that there are.
"""

KNOWN_TYPES = {
    "UnityEngine": """
        AccelerationEvent Animation AnimationClip AnimationCurve AnimationEvent AnimationState
        Animator Application ArticulationBody AssetBundle AsyncOperation AudioClip AudioListener
        AudioSettings AudioSource Avatar AvatarBuilder AvatarMask Awaitable Behaviour BoneWeight
        Bounds BoundingSphere BoxCollider Cache Caching Camera Canvas CanvasGroup CapsuleCollider
        CharacterController CharacterInfo CharacterJoint Cloth Collider Collision Color Color32
        ColorSpace Compass Component ComputeBuffer ComputeShader ConfigurableJoint ConstantForce
        ContactPoint Coroutine Cubemap Cursor DeviceOrientation Display Event EventType FixedJoint
        Flare Font GameObject Gizmos Gradient Graphics GraphicsBuffer Grid GridLayout Gyroscope
        Handheld Hash128 HingeJoint HumanBone HumanDescription HumanPose HumanPoseHandler
        ImageConversion Joint JointDrive JointMotor KeyCode Keyframe LayerMask LensFlare Light
        LightProbes LineRenderer LocationInfo LocationService Logger Material Mathf Mesh
        MeshCollider MeshFilter MeshRenderer Microphone MonoBehaviour Motion ParticleSystem Physics
        Ping Plane PlayerPrefs Pose Projector QualitySettings Quaternion Random Ray RaycastHit Rect
        RectTransform ReflectionProbe Renderer RenderSettings RenderTexture Resolution Resources
        Rigidbody Screen ScreenCapture ScriptableObject Security Shader SkeletonBone
        SkinnedMeshRenderer Skybox Social Space SphereCollider SpringJoint Sprite SpriteMask
        SpriteRenderer SystemInfo SystemLanguage Terrain TerrainData TerrainLayer TextAsset
        TextGenerator TextMesh Texture TextureFormat Time Touch TouchPhase TrailRenderer Transform
        Tree TreeInstance Vector2 Vector3 Vector4 WebCamTexture WheelCollider WindZone
    """,
    "UnityEngine.AI": "NavMesh NavMeshAgent NavMeshObstacle NavMeshPath",
    "UnityEngine.InputSystem": "Accelerometer Gamepad Joystick Keyboard Mouse Pen Pointer Sensor",
    "UnityEngine.Rendering": "CommandBuffer Volume",
    "UnityEngine.SceneManagement": "Scene SceneManager",
    "UnityEngine.UI": "Button Graphic Image Mask Navigation Outline Shadow Slider Text Toggle",
    "UnityEditor": "Editor Handles Menu Selection Tools Undo",
    "Unity.MLAgents": """
        Academy Agent AgentInfo DecisionRequester EnvironmentParameters SimpleMultiAgentGroup
        StatsRecorder
    """,
    "Unity.MLAgents.Actuators": "ActionBuffers ActionSpec ActuatorComponent",
    "Unity.MLAgents.Policies": "BehaviorParameters BehaviorType BrainParameters InferenceDevice",
    "Unity.MLAgents.Sensors": """
        BufferSensor CameraSensor GridSensorBase GridSensorComponent ObservationSpec
        ObservationWriter OneHotGridSensor RayPerceptionSensor RenderTextureSensor SensorComponent
        StackingSensor VectorSensor
    """,
    "System": "Action Attribute Console DateTime Double Environment Index Range Single Uri Version",
    "System.Collections": "Queue Stack",
    "System.IO": "Directory File Path Stream",
    "System.Threading.Tasks": "Parallel Task",
}
SENTIS_TYPES = """
    Channel ComputeTensorData Constant DataType DeviceType DynamicTensorShape Functional
    FunctionalGraph FunctionalTensor Layer ModelQuantizer ModelWriter QuantizationType TensorLayout
    TextureConverter TextureTransform
"""
BARRACUDA_TYPES = """
    ComputeInfo ComputeTensorData DataSet DataType Layer ModelBuilder ModelWriter RecurrentState
    TestSet WaitForCompletion
"""


def hidden_type(class_name: str, engine_namespace: str) -> str | None:
    """Its full name."""
    own = BARRACUDA_TYPES if engine_namespace == "Unity.Barracuda" else SENTIS_TYPES
    for namespace, names in {**KNOWN_TYPES, engine_namespace: own}.items():
        if class_name in names.split():
            return f"{namespace}.{class_name}"
    return None
